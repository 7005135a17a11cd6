"""All that okf knows of agent clients: their set-up, their events and their transcripts."""
