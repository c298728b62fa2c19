"""paddlecrew-train, for the launcher."""

from paddlecrew_trainer.main import main

raise SystemExit(main())
