# Importing this module is all that it takes.
