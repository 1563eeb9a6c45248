"""What Python users hold in their hands: functions and objects that work in memory."""
