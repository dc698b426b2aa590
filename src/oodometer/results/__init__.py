"""Result files and the leaderboards made from them."""
