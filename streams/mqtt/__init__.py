"""An MQTT broker: articles in, events out."""
