"""What the run of any recipe needs: its folder and its processes."""
