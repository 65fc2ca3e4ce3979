kubeguides cpu recommend --weights benchmark=20,nodes=45 --top 2
