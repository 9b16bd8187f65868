"""Write plain scene data as files for engines. Imports no feature."""
