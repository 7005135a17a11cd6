"""Analysis, the Whoosh index, ranking, reconcile and the watcher."""
