"""What every checker shares: loading, results, verdicts and evidence."""
