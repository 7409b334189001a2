"""The computation behind each job kind, as implementations of `base.Analysis`."""
