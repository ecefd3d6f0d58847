"""Using a saved model: on a store, on video files, and outside this package."""
