"""A filter for any yes/no criterion, learned from few labels as LAION-natural's was."""
