"""What long jobs share: where their batches run, the files that keep them, and when those may be used again."""
