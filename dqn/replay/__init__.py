"""Experience replay: one piece of index logic over two frame stores, and priorities."""
