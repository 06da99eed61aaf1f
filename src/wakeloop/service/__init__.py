"""What a service needs beside sockets: child processes and signals."""
