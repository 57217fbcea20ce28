"""Users' text: splitting and tidying it, the official normalisers, speakers' names and languages."""
