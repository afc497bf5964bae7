"""Small lookup-table controllers for partially observed systems."""
