"""A display that keeps what it is told."""


class Transcript(list):
    def note(self, text):
        self.append(text)

    def warn(self, text):
        self.append(f"warning: {text}")

    def show(self, progress):
        self.progress = progress
