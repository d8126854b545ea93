"""`python -m confrun`."""

from confrun.cli.main import main

if __name__ == "__main__":
    main()
