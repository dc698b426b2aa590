from oodometer.cli.main import main

raise SystemExit(main())
