"""One module a format, each writing one rank's part; and the folder that the parts go to."""
