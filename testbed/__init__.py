"""What the tests and the benchmarks share: scripted servers, real clients and simulated traffic."""
