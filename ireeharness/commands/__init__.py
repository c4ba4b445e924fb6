"""One module or folder for each command. Each returns a report or files, and prints nothing."""
