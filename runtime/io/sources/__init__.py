"""File readers, one module a format. A reader works alone, on the parts of files it is given."""
