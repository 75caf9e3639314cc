# A site's settings, for `fedmdmn site site.yaml`. Paths are relative to this file.
invitation: zurich.json  # from the coordinator
data: patients.csv       # this site's own file or folder
