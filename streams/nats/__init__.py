"""Messages between the daemon and its workers and collectors, through NATS JetStream."""
