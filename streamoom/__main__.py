"""`python -m streamoom` is the `streamoom` command."""

from streamoom.cli import main

if __name__ == "__main__":
    main(prog_name="streamoom")
