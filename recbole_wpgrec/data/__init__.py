"""From files to histories, splits and batches."""
