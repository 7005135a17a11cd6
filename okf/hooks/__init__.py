"""The hooks that an agent client runs at the events of a conversation. A hook never fails."""
