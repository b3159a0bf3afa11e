"""The compiled stages. Each reads the record of the stage before it, and writes its own."""
