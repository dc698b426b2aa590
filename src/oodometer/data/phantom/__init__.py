"""A simulated cohort of FLAIR brains with lesions, made from the MNI152 template."""
