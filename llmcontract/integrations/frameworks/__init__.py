"""What the framework adapters share. Internal, apart from the names that each adapter exports."""
