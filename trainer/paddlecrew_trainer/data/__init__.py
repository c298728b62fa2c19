"""What recipes share to read their data: sharding, loader processes, a cache and readers of users' files."""
