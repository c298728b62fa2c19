"""The client's side of a transfer: compares both ends and copies what differs, over any byte stream."""
