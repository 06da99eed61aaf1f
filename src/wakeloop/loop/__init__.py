"""All that makes the scheduler an asyncio event loop: handles, futures, tasks and transports."""
