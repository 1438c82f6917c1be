"""Running unattended: signals, systemd, health, metrics and alerts."""
