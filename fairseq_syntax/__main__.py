from fairseq_syntax.cli.main import main

raise SystemExit(main())
