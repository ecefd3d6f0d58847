"""The Parquet store of frames and flow: its format, codec, commit and read."""
