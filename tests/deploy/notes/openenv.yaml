name: notes
runtime: envhost
app: notes:Notes
