"""The one decode loop, which every autoregressive family runs on every device."""
