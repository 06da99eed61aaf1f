"""asyncio's types, built on the executor: handles, futures, tasks and the loop's hot methods."""
