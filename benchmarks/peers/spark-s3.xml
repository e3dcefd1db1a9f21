<project>
  <!-- Maven fetches what Spark needs to read and write S3. Nothing is built. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>launcher</groupId>
  <artifactId>spark-s3</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-hadoop-cloud_2.13</artifactId>
      <version>4.3.0</version>
    </dependency>
  </dependencies>
</project>
