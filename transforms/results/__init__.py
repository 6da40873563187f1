"""Result folders: opening one of any release, its statistics and report, the questions put to it, and `forget`."""
