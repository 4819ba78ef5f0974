import sys

from vidtensor._cli import main

sys.exit(main())
