"""The protocol of every billable call: reserve, send, save, settle."""
