"""The file formats that commands write, each with its writer and reader."""
