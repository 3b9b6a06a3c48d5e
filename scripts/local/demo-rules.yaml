# A family of our own, for the made-up client whose update breaks a tool.
acme-desktop:
  starts: [acme-desktop]
