"""One race of SBX."""

from run_sb3 import main

if __name__ == "__main__":
    main("sbx")
