name: asker
runtime: envhost
app: asker:Asker
