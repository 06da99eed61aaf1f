"""asyncio's transports: streams, datagrams and TLS."""
