"""One module for each public function, with its result class."""
