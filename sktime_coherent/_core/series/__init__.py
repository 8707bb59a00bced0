"""What is read off one series: its first sale, its unit, its seasonal terms."""
