from twostream.cli import main

raise SystemExit(main())
