LIMIT = 5


def send(message):
    return message[:LIMIT]
